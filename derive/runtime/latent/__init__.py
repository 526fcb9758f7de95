"""EM over the classes of a latent variable: mixtures and hidden Markov chains."""
