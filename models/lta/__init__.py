"""Latent transition, profile and class models."""
