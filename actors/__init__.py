"""Acting: environments, exploration, the actor and the evaluator."""
