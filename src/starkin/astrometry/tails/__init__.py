"""The stars that a cluster has lost, or was born among: its tidal tails and its corona."""
