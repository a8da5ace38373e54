"""A neural mechanism, with known counterfactuals

A small network turns a patient's severity and dose into a response. Its true weights are known, so we can
hold a fitted network's counterfactuals to the true ones. The weights are illustrative.

Question: Can a network that is fitted to records tell what another dose would have done?
Answer: Closely, at doses like those in the records. Far beyond them it can miss.
"""

import causalzoo as cz

# %% The diagram
# Sicker patients get larger doses, and respond less.
model = cz.load("neural")
cz.draw_graph(model)

# %% The true counterfactual
# A patient keeps their noise, so the answer is their real response plus the network's change between doses.
patient, more = {"Severity": 0.5, "Dose": -0.5, "Response": -0.4}, {"Dose": 1.0}
print(cz.counterfactual(model, "Response", given=patient, do=more))

# %% Learn the network from records
# The fit starts from random weights. It trains six networks, and gives each a Laplace fit of its last layer.
fitted = cz.fit(model, cz.simulate(model, 1000, seed=0), seed=0)
print(fitted)
print(cz.counterfactual(fitted, "Response", given=patient, do=more))

# %% Beyond the data
# Nobody this well had so large a dose. The networks disagree there, so the interval is wider. Yet it
# can miss the truth, since they all level off in much the same way.
for one in (model, fitted):
    print(cz.intervene(one, "Response", given={"Severity": -2.0}, do={"Dose": 3.0}))

# %% What to conclude
# Where there are cases like the one asked about, a trained network comes near the counterfactual. Far from
# them its interval grows, but the networks can share an error, so the real doubt is at least that large.
