"""How much context can an architecture hold? The bounds as integers, logarithms and formulas."""

import seprank

print("Width 8 and dim 10, on sentences of 12 words")
print(f"{'depth':>5} {'Eq. 23':>10} {'lower':>10} {'upper':>10}")
for depth in range(1, 5):
    size = {"width": 8, "depth": depth, "length": 12, "dim": 10}
    bounds = (seprank.paper_bound, seprank.lower_bound, seprank.upper_bound)
    print(f"{depth:>5}", *(f"{bound(**size):>10,}" for bound in bounds))

large = {"width": 4096, "depth": 24, "length": 2048, "dim": 50_000}
print(f"\nAt {large}, on continuous inputs:")
print(f"  at least 10^{seprank.log10.lower_bound(**large, inputs='continuous'):.2f}")
print(f"  at most  10^{seprank.log10.upper_bound(**large, inputs='continuous'):.2f}")

print("\nEq. 23 at three layers and six words:", seprank.symbolic.paper_bound(depth=3, length=6))
print("Its degree in the depth, below the cap:", seprank.symbolic.degree_in_depth())

print("\nThe cheapest way to rank 100 with 6 words of dim 10:")
print(" ", seprank.design(rank=100, length=6, dim=10)[0])
