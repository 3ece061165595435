"""`pinpack eval tune`: fitting ranking's weights, and measuring what each technique earns.

- `examples`: each question's candidates, and which of them its labels point to.
- `fit`: the weights under which each question's evidence is most likely to come first.
- `ablation`: cross-validation, and runs with one technique switched off.
"""
