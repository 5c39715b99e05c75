"""Tables of a campaign, written for other programs."""
