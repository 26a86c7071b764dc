"""What `rl.diff` and the checks share: scripted episodes, and words for how results differ."""
