"""Workers in other processes: the message channel, and the two things that carry it."""
