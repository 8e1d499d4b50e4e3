"""From a question to a figure: which ordering has the best tail, and how many cores does it need?"""

import tailtwin

short = {"duration": "500ms", "warmup": "100ms"}
vary = {"policies.ordering": ["fifo", "lifo"], "load.rate": ["50%", "70%", "90%"]}
comparison = tailtwin.compare("w1", vary, short)
tailtwin.save_figures(comparison, "figures")  # figures/latency-against-load.pdf, and others
for ordering, rate, p99_us in comparison.to_polars().select(*vary, "p99_us").rows():
    print(f"{ordering} at {rate}: p99 {p99_us:.0f} us")

sizing = tailtwin.size("w1", "p99<2ms", short | {"policies.concurrency": "fixed"})
print(f"{sizing.cores} cores meet {sizing.slo}")
print(f"The tail's bottleneck is {tailtwin.explain('w1', short | {'load.rate': '97%'}).bottleneck.meaning}")
