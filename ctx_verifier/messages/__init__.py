"""Detection messages as bytes: their codecs, detectors' dialects, and a stream for each camera."""
