"""The report on a latent transition model or a growth mixture."""
