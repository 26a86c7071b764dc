"""Workers in other processes, on this machine or with Ray."""
