"""Compiled passes of the small networks, each tested against torch's autograd."""
