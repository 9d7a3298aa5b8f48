"""Learning: losses, the target network, the feed to the device, and the learner."""
