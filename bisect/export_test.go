package bisect

import "github.com/rbisect/rbisect/internal/simulate"

// WithScenario returns a copy of o that uses the simulated compiler of scenario instead of local workers.
func (o Options) WithScenario(scenario simulate.Scenario) Options {
	o.newExecutor = scenario.NewExecutor
	return o
}
