"""Every chosen constant of structures, places and viewing directions, each with its reason."""

# Geometry, in metres.
# Sentinel-1's points are placed to within 5 to 10 m, and a deck reaches about as far from its axis.
POLYGON_BUFFER, LINE_BUFFER = 5.0, 15.0
# A usual span of a road bridge.
SEGMENT = 30.0
# The atmosphere's delay is much the same within this distance, so surroundings reach no further.
REACH = 1000.0

# Groups.
# A building or a span has about this many of Sentinel-1's points, and neighbours share too much noise for
# more to help.
WINDOW = 10
# With four times a window's points, the surroundings add only about a tenth to its noise.
RING = 4 * WINDOW
# It takes three points for two to outvote one.
QUORUM = 3
# The mean of more points than this is no quieter, since they share their noise.
MOST_MEMBERS = 256

# The shares of a structure's false alarms for its parts, its thermal response and its points' own alarms.
# Most faults show in its movement as a whole, which gets the other half, and any share that is not used.
PARTS_SHARE, THERMAL_SHARE, POINTS_SHARE = 0.25, 0.125, 0.125

# Radar.
# A jump this near to a whole number of cycles is nearer to it than to half a cycle, which cannot be a slip.
SLIP_TOLERANCE = 0.25
# Coherence is measured over this many readings, which leaves 0.15 of it to pure noise.
COHERENCE_READINGS = 24
# Two tracks are refused where they would make one reading's error this many times as large. An ascending and
# a descending track give about 1.2, and two that look from the same side 10 or more.
WORST_DILUTION = 5.0
