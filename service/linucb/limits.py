"""The largest input that is accepted. The reference page on limits gives the reason for each."""

MAX_DIMENSION = 1024
MAX_ARM_FEATURES = 64
MAX_ARM_FEATURE_BYTES = 2**14  # of one arm's named features, where a vector takes a byte for each number
MAX_VECTOR_SIZE = 8192
MAX_SHARED_WEIGHTS = 4096  # the hybrid model inverts a matrix with this many rows
MAX_ID_LENGTH = 256
MAX_CANDIDATES = 10_000
MAX_COUNT = 100
MAX_LIST_ITEMS = 10_000
# Adding a feature of 1e8 to the sums and taking it back leaves more rounding error than `l2` absorbs.
MAX_MAGNITUDE = 1e6

MAX_INPUT_BYTES = 2**20
MAX_NESTING = 500


def max_arm_features(width: int) -> int:
    """How many features an arm may have where a context has `width` columns."""
    return min(MAX_ARM_FEATURES, MAX_SHARED_WEIGHTS // width)
