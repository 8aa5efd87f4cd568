"""The search network: a learned likelihood ratio of a merger against noise with glitches, for long strain."""
