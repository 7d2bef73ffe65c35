"""Works out a journey: the publishes and messages that carry one piece of work. It does no I/O."""
