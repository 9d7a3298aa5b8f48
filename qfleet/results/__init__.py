"""What users do with a run: load, score, watch and export its policy, and read its history."""
