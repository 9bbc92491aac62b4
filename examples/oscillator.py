"""Solve a differential equation with a network, and plot it beside the exact solution.

The equation is that of a damped oscillator, x'' + 2 d x' + w² x = 0, from x = 1 at rest. The network sees no data:
its loss is what the equation leaves over, and `func` supplies the derivatives.
"""

import argparse
import math

from matplotlib.figure import Figure

import rtensor as torch
from rtensor.func import grad, vmap

DAMPING, FREQUENCY = 1.0, 12.0
POINTS, WIDTH, STEPS = 64, 32, 600


def exact(t: torch.Tensor) -> torch.Tensor:
    ringing = math.sqrt(FREQUENCY**2 - DAMPING**2)
    return torch.exp(-DAMPING * t) * (torch.cos(ringing * t) + DAMPING / ringing * torch.sin(ringing * t))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plot", nargs="?", default="oscillator.png", help="the image to write")
    path = parser.parse_args().plot

    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)
    nn = torch.nn
    network = nn.Sequential(nn.Linear(1, WIDTH), nn.Tanh(), nn.Linear(WIDTH, WIDTH), nn.Tanh(), nn.Linear(WIDTH, 1))

    def position(t: torch.Tensor) -> torch.Tensor:
        """At one time. This form starts from 1 at rest, whatever the network gives."""
        value: torch.Tensor = 1 + torch.tanh(4 * t) ** 2 * network(6 * t[None] - 3)[0]
        return value

    def residual(t: torch.Tensor) -> torch.Tensor:
        velocity = grad(position)
        value: torch.Tensor = (grad(velocity)(t) + 2 * DAMPING * velocity(t)) / FREQUENCY**2 + position(t)
        return value

    times = torch.linspace(0, 1, POINTS)
    optimizer = torch.optim.LBFGS(
        network.parameters(), max_iter=STEPS, tolerance_change=0, line_search_fn="strong_wolfe"
    )

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        value: torch.Tensor = vmap(residual)(times).square().mean()
        value.backward()
        return value

    optimizer.step(loss)

    times = torch.linspace(0, 1, 200)
    with torch.no_grad():
        found = vmap(position)(times)
    axes = (figure := Figure(figsize=(7, 3.5), layout="constrained")).subplots()
    axes.plot(times, exact(times), color="lightgray", linewidth=5, label="exact")
    axes.plot(times, found, label="network")
    axes.set(xlabel="time", ylabel="position")
    axes.legend()
    figure.savefig(path)
    print(f"largest error {(found - exact(times)).abs().max():.1e}; wrote {path}")


if __name__ == "__main__":
    main()
