"""Signal processing of strain. Functions take the sample rate and the frequency band as arguments."""
