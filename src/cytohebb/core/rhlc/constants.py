"""RHLC's tuned constants, by stage. The modules that use them give the equations."""

from typing import NamedTuple

# Stored with each result. Raise it when the same call on the same data can give other clusters.
ALGORITHM_VERSION = 2

# The cells on which the islands are learned, if not on all
SKETCH_CELLS = 50_000

# Weights

# A cell's radius is the distance to this neighbour, whatever k is, so that a large k cannot blur a narrow gap.
RADIUS_RANK = 15

# Neurons

ALPHA, SIGMA = 3.0, 0.35


class Dynamics(NamedTuple):
    """How the neurons are coupled, started and watched."""

    mu: float
    coupling: float
    slow_gain: float
    trace_rate: float
    x_start: tuple[float, float]
    y_start: tuple[float, float]  # above the y at which a neuron begins to fire
    steps_to_moments: tuple[int, int, int]  # the steps before each moment at which the traces are compared


# A spike about every 22 steps, from scattered phases. Neighbours lock in about one period.
SHORT_RANGE = Dynamics(
    mu=0.05,
    coupling=0.8,
    slow_gain=1.0,
    trace_rate=0.15,
    x_start=(-1.2, -0.5),
    y_start=(-0.1, 0.1),
    steps_to_moments=(22, 4, 4),
)
# With mu · slow_gain near the coupling, a lead in phase travels as a wave, and so much farther than by diffusion. The
# neurons start close together and far below their threshold, because a spike that falls a whole step apart in two
# neighbours drowns the small lags that tell of distant cells. They spike at step 37, and are compared on the way
# to their next spike.
LONG_RANGE = Dynamics(
    mu=0.025,
    coupling=1.0,
    slow_gain=36.0,
    trace_rate=0.25,
    x_start=(-1.025, -0.975),
    y_start=(-0.38, -0.36),
    steps_to_moments=(52, 4, 4),
)

# Learning

N_EPOCHS = 1
# In an epoch a neuron listens to this many of its neighbours, spread from the nearest to the farthest. All links learn.
MOST_SYNAPSES = 15
RATE = 1.5
LEAST_DOUBLINGS, MOST_DOUBLINGS = -3.0, 1.0  # of a weight in one epoch

# Islands

ASSEMBLY_SIZE, GATHERING_ROUNDS, GATHERING_LINKS = 50, 4, 15
# A group that is smaller, or keeps less of its contact to itself, is no evidence of a valley and joins a neighbour.
# The straight cuts can still set it apart.
SMALLEST_ISLAND, LEAST_INNER_SHARE = 40, 0.6
# Plain merges come first, so that a valley is judged along as much of its length as possible.
TOLERANCES = (0.15, 0.3, 0.45, 0.6, 0.8, 1.0)
SIZE_LIMIT_GROWTH = 1.5  # from one round of merges to the next
DOUBT_POWER = 3  # a border pulls with its learned weight times (1 - doubt) to this power
# A dip in density
STEP_SHARE, LEAST_DIP, CHANCE_DIP, DIP_CONTACT = 0.5, 0.34, 2.1, 6.0
THIN_ALLOWANCE, THIN_WIDTH, THIN_POWER = 0.5, 3.5, 4
# A loss of synchrony
USUAL_DISCORD, DISCORD_MARGIN, CHANCE_DISCORD = 2.0, 0.5, 10.0
LEAST_SEAM_LOSS = 0.05
# A neck
USUAL_NARROWING, NARROWING_MARGIN = 3.0, 2.0
# A gap
GAP_CONTACT, GAP_STEEPNESS = 0.05, 3.0

# Ties. Widths here and below are in units of the data's scale: the standard deviation of its two widest markers.

PILE_WIDTH = 0.8  # the most that a pile is spread over
PILE_STEP = 2.0  # a band with this many times the cells of the next is a pile
ZERO_BAND, CEILING_BANDS = 0.05, (0.01, 0.03, 0.1)

# Valleys

BLUR_OF_SCALE, BLUR_OF_LINE = 0.09, 0.1
# Margins on √count, whose standard deviation is ½. A marker that has to do with no other gets the wide one.
MARGIN, WIDE_MARGIN, MARGIN_AT_THRESHOLD = 0.8, 1.1, 0.45
DIP_WEIGHT, DIP_WEIGHT_AT_THRESHOLD = 0.75, 0.1
SMALLEST_SIDE = 8

# The survey

INFORMATIVE = 0.02  # the relevance from which a marker has to do with others
# A dip is evidence for a threshold by (CLEAR_DIP - dip) · √(cells on its smaller side).
CLEAR_DIP, LEAST_EVIDENCE = 0.85, 3.0
THRESHOLD_WINDOW = 0.3

# Cuts

N_WIDEST = 3
LOCAL_SCALE = 3.0  # a cluster's own scale is at most this many of its standard deviations
LEAST_Z = 3.5  # of a marker's difference between two sides
LEAST_PART = 0.2  # a marker takes part in a cut from this share of the largest effect
SHRINKAGE = 2.0
VALLEY = 0.9
PROMINENCE, SEPARATION_POWER, SHARE_POWER = 0.6, 1.5, 0.55
DEEP_ENOUGH = 0.02  # valleys this deep count as equally good

# Shadows

# A shape is hollow if this share of its chords have, at their middle, under this share of the density at their ends.
HOLLOW_SHARE, HOLLOW_DENSITY = 0.1, 0.3
RIDGE_DIP, RIDGE_MARGIN = 0.6, 1.0
DEEP_VALLEY = 0.25
BLUR_OF_PLANE = 0.13

# Clusters

# The straight cuts have found an island if its F is this high: for all their parts in it, or for a single one.
F_OF_PARTS, F_OF_ONE_PART = 0.8, 0.97
RECLAIM_MARGIN = 4.0  # in log likelihood
PRIOR_CELLS, LEAST_SPREAD = 30, 0.2
TELLING_SHARE, TELLING_OFFSET = 0.1, 0.5  # of a marker's variance, and in its standard deviations
KEEP_APART = 2.0  # the resolution up to which a valley keeps two neighbouring parts apart
SATURATED_SHARE = 0.6  # of the cells of a part, from which it may be an artefact of saturation
SMALLEST_CLUSTER = 20
CLEAR_GAP = 3.0  # the empty standard deviations that a smaller cluster needs
LOOSEST_CLUMP = 1.6  # and the most that it may spread, beside its neighbour

# The tree

MASS_POWER = 0.5
N_LEAVES = 400
EVENNESS, SIZE_POWER = 0.8, 0.3
THRESHOLD_BONUS = 1.5
LEAST_RELEVANCE, LEAST_VARIANCE = 0.05, 0.05

# The paper's read-out

COMPONENT_EPOCHS = 4
SCALE_IN_RADII = 1.4
SHORTEST_SQUARED_LENGTH = 0.02
CELL_SHARE = 0.5  # of a link's lag, the part that it takes from its two cells
# A lag in only one of two directions has an unevenness of 2. More than that is a sign of a valley and earns nothing.
LEAST_UNEVENNESS, MOST_UNEVENNESS, UNEVENNESS_POWER = 1.25, 2.0, 10.0
SET_POINT_HOPS = 20
MOST_GROWTH = 2.0  # of a weight over all epochs
STRONG_LINK = 0.6
SMALLEST_COMPONENT = 10
