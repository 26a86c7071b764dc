"""What the lessons' words mean in their tests."""


def undetectable(gap, within):
    """ "No detectable difference": the interval holds 0, and rules out a gap of `within`.

    Without the bound, any two variants with enough noise would pass.
    """
    return -within < gap.low < 0 < gap.high < within
