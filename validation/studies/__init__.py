"""Each module here is one study of `tailtwin reproduce`, under the module's name.

It has `claims(bench: Bench) -> Iterator[Claim]`, and `CPU_SECONDS`: about what that takes, for the progress
bar. A study of several files is a package.
"""
