// Command rbisect-julia is the plugin that adds Julia's releases, flags and error messages to rbisect. It imports only
// the public SDK, so it also serves as an example.
package main

import "github.com/rbisect/rbisect/plugins"

func main() {
	plugins.Serve(plugins.Plugin{Families: []plugins.Family{family{}}, Judges: []plugins.Judge{judge{}}})
}
