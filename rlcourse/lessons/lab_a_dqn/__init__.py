"""Lab A: write DQN."""
