"""What a report covers, how its figures add up, and how they are put into words."""
