// Package sealed marks the SDK's interfaces that only rbisect implements, so that a later release may add methods
// to them without breaking a plugin.
package sealed

// Interface is embedded in each sealed interface.
type Interface interface{ sealed() }

// Implementation is embedded in each type that implements a sealed interface.
type Implementation struct{}

func (Implementation) sealed() {}
