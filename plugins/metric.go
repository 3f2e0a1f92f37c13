package plugins

// A Metric describes a numeric failure, such as a kernel's spill count or a compile time.
type Metric struct {
	Name         string `wire:"name"`
	LowerIsWorse bool   `wire:"lower_is_worse"`
	// Noisy is true if each trial needs several runs, with exclusive use of the machine.
	Noisy bool `wire:"noisy"`
	// Threshold separates good values from bad ones. Baseline is the measurement of the failing build.
	Threshold float64     `wire:"threshold"`
	Baseline  Measurement `wire:"baseline"`
}

// ComputeRegression returns the amount by which to is worse than from. It is negative if to is better.
func (m *Metric) ComputeRegression(from, to float64) float64 {
	if m.LowerIsWorse {
		return from - to
	}
	return to - from
}

// IsWorse reports whether to is worse than from, and their intervals do not overlap.
func (m *Metric) IsWorse(from, to Measurement) bool {
	return m.ComputeRegression(from.Low, to.High) > 0 && m.ComputeRegression(from.High, to.Low) > 0
}

// A Measurement is a metric's value, in seconds or bytes if it has a unit. Low and High bound the true value, and equal
// Value if there is no noise.
type Measurement struct {
	Value float64 `wire:"value"`
	Low   float64 `wire:"low"`
	High  float64 `wire:"high"`
}

// SetShares sets the Share of each step to its fraction of totalRegression. If the metric also improves between steps,
// it uses the sum of the steps as the total.
func (m *Metric) SetShares(steps []Step, totalRegression float64) {
	sum := 0.0
	for _, step := range steps {
		sum += m.ComputeRegression(step.From, step.To)
	}
	for i, step := range steps {
		steps[i].Share = m.ComputeRegression(step.From, step.To) / max(totalRegression, sum)
	}
}
