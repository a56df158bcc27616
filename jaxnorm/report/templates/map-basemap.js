// The basemap. Nothing is requested until the reader chooses a provider.
const PROVIDERS = {
  topplus: {
    address: "https://sgx.geodatenzentrum.de/wmts_topplus_open/tile/1.0.0/web_grau/default/WEBMERCATOR/{z}/{y}/{x}.png",
    credit: "Basemap: TopPlusOpen, © BKG (bkg.bund.de), under dl-de/by-2-0 (govdata.de/dl-de/by-2-0)."},
  osm: {
    address: "https://tile.openstreetmap.org/{z}/{x}/{y}.png",
    credit: "Basemap © OpenStreetMap contributors (openstreetmap.org/copyright)."},
};
const DEEPEST_ZOOM = 18, MOST_TILES = 80;
let provider = null, shownTiles = "";

function chooseBasemap() {
  const choice = byId("basemap").value;
  const address = choice === "own" && prompt("The https address of the tiles, with {z}, {x} and {y} in it");
  provider = PROVIDERS[choice] ?? (address ? {address, credit: ""} : null);
  if (!provider) byId("basemap").value = "";
  byId("credit").textContent = provider ? `${provider.credit} A basemap needs a network.` : "";
  showTiles();
}

function startBasemap() {
  byId("ask").hidden = !data.earth;
  byId("basemap").value = "";  // a browser may remember the last visit's choice
  // OpenStreetMap refuses pages that name no site, as a file cannot.
  byId("basemap").querySelector("[value=osm]").disabled = location.protocol === "file:";
  byId("basemap").onchange = chooseBasemap;
  byId("map").on("plotly_relayout", showTiles);
}

function tilesInView() {
  const [longitude, latitude, scale] = data.earth, world = 2 * Math.PI * scale, map = byId("map");
  const west = -world * (longitude + 180) / 360;
  const north = world / 2 - scale * Math.asinh(Math.tan(latitude * Math.PI / 180));
  const [left, right] = map.layout.xaxis.range, [bottom, top] = map.layout.yaxis.range;
  const zoom = Math.max(0, Math.min(DEEPEST_ZOOM, Math.round(Math.log2(world / (right - left) * map.clientWidth / 256))));
  const count = 2 ** zoom, side = world / count, tiles = [];
  for (let row = Math.max(0, Math.floor((north - top) / side)); row < count && north - row * side > bottom; row++) {
    for (let column = Math.floor((left - west) / side); west + column * side < right && tiles.length < MOST_TILES; column++) {
      const place = {z: zoom, x: (column % count + count) % count, y: row};
      tiles.push({
        source: provider.address.replace(/{([zxy])}/g, (_, key) => place[key]), xref: "x", yref: "y", layer: "below",
        x: west + column * side, y: north - row * side, sizex: side, sizey: side, sizing: "stretch", opacity: 0.7});
    }
  }
  return tiles;
}

function showTiles() {
  const images = provider ? tilesInView() : [];
  const key = images.map((image) => image.source).join();
  if (key === shownTiles) return;
  shownTiles = key;
  Plotly.relayout("map", {images});
}
