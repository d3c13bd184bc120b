"""Tables, figures and the self-contained page, for a fit or a study."""
