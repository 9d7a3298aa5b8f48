"""What the roles share: settings, spaces, experience, networks, the policy and the board."""
