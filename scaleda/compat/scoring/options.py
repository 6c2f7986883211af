from scaleda.inference.options import ScoreOptions

Options = ScoreOptions
