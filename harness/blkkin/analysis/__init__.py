"""Questions about a store: queries, statistics and their text. Nothing here needs a cluster."""
