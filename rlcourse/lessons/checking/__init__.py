"""How an exercise is defined, and how an answer to it is judged."""
