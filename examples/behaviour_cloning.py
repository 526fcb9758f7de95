"""Behaviour cloning is maximum likelihood: fit a policy to the actions of an expert.

A cart is to be brought to rest at the origin. The policy is a small network from the cart's
position and speed to a distribution over actions, and derive supplies the loss: cross-entropy for
a choice among three pushes, squared error for a continuous one.

    python examples/behaviour_cloning.py
"""

import runpy
import tempfile
from pathlib import Path

import numpy as np

import derive

PUSHES = np.array([-1.0, 0.0, 1.0])
HIDDEN_UNITS = 16


def compute_expert_force(states):
    return np.clip(-states @ [1.0, 1.5], -1, 1)


def choose_expert_action(states):
    return np.abs(compute_expert_force(states)[:, None] - PUSHES).argmax(axis=1)


def load_exported_loss(loss):
    """The function of the exported file, which needs NumPy and nothing of derive."""
    with tempfile.TemporaryDirectory() as directory:
        return runpy.run_path(str(loss.save(Path(directory, "loss.py"))))["loss_and_gradient"]


def train(loss_and_gradient, states, actions, outputs, steps=800, rate=0.2):
    """Gradient descent on one hidden layer. The loss's `z` has a row for each state."""
    random = np.random.default_rng(0)
    first = random.normal(size=(states.shape[1], HIDDEN_UNITS))
    bias = random.normal(size=HIDDEN_UNITS)
    second = np.zeros((HIDDEN_UNITS, outputs))
    history = []
    for _ in range(steps):
        hidden = np.tanh(states @ first + bias)
        value, gradient = loss_and_gradient(a=actions, z=hidden @ second)
        history.append(value)
        back = gradient["z"] @ second.T * (1 - hidden**2)
        second -= rate * hidden.T @ gradient["z"]
        first -= rate * states.T @ back
        bias -= rate * back.sum(axis=0)
    return lambda new: np.tanh(new @ first + bias) @ second, history


def main():
    random = np.random.default_rng(1)
    states, unseen = random.uniform(-1, 1, (2, 1000, 2))

    loss = derive.loss("a ~ Categorical(softmax(z))")
    policy, history = train(
        load_exported_loss(loss), states, choose_expert_action(states), outputs=len(PUSHES)
    )
    agreement = np.mean(policy(unseen).argmax(axis=1) == choose_expert_action(unseen))
    print(f"{loss.name}: {history[0]:.3f} -> {history[-1]:.3f}, agreement {agreement:.3f}")

    loss = derive.loss("a ~ Normal(z, 1)")
    policy, history = train(
        load_exported_loss(loss), states, compute_expert_force(states), outputs=1
    )
    error = np.mean(np.abs(policy(unseen)[:, 0] - compute_expert_force(unseen)))
    print(f"{loss.name}: {history[0]:.3f} -> {history[-1]:.3f}, mean error {error:.3f}")


if __name__ == "__main__":
    main()
