"""From verified obligations to a verdict, with its code and its assumptions."""
