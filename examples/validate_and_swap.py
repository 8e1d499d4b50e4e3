"""Check a better ordering on the live engine, and swap it into a serving one. It needs Linux."""

import tailtwin

scenario = {
    "functions": {"lookup": {"steps": [{"wait": "exp(2ms)"}], "workers": 8}},
    "load": {"rate": "80%"},
    "warmup": "30ms",
    "duration": "200ms",
    "runtime": {"cores": 1},
    "platform": {"preset": "ideal"},  # Leave this out, and the host is calibrated first.
    "policies": {"ordering": "lifo"},
}
validation = tailtwin.validate(scenario, {"policies.ordering": ["fifo"]}, certificate="fifo.json")
tailtwin.report(validation, "validation.html")
print(validation)

with tailtwin.serve(scenario) as server:
    if validation.certificate:  # A busy host may deny it one.
        tailtwin.swap(server.control, ordering="fifo", certificate="fifo.json")
    print("Serving with", server.status().policies["ordering"])
