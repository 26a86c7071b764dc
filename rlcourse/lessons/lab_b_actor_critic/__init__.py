"""Lab B: write an actor-critic, and make it A3C."""
