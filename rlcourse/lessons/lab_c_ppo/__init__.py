"""Lab C: write PPO."""
