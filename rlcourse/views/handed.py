"""Names for what views are handed. The classes lie above this layer, so it cannot import them."""

from typing import Any

Run = Any  # `rl.Run`, or anything with the members that the view reads
Comparison = Any  # `rl.Comparison`
Played = Any  # what `run.play()` returns
