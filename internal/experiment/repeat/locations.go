package repeat

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/rbisect/rbisect/internal/compiler/family"
	"github.com/rbisect/rbisect/internal/toolchain"
)

// A Location is a shell variable for the path of a program or a ROCm installation on another machine.
type Location struct {
	Variable string
	// Description describes the program or release to the user.
	Description string
	IsDirectory bool
	// Candidates lists the paths to try, in order, quoted for the shell. They may use the variables of earlier locations.
	Candidates []string
}

// A locator replaces the paths of a toolchain with shell variables, so that a bundle runs on another machine.
// If bundle is nil, it leaves paths unchanged.
type locator struct {
	toolchain toolchain.Toolchain
	bundle    *Bundle
	// requiredVariables lists the variables that the locator has returned.
	requiredVariables []string
}

var invalidVariableChars = regexp.MustCompile(`[^A-Z0-9]+`)

// declareLocation adds location to the bundle under a variable derived from name, and returns the variable's
// placeholder.
func (l *locator) declareLocation(name string, location Location, candidates ...string) string {
	name = invalidVariableChars.ReplaceAllString(strings.ToUpper(strings.ReplaceAll(name, "+", "x")), "_")
	if name[0] <= '9' {
		name = "_" + name
	}
	if !slices.Contains(l.requiredVariables, name) {
		l.requiredVariables = append(l.requiredVariables, name)
	}
	if !slices.ContainsFunc(l.bundle.Locations,
		func(existingLocation Location) bool { return existingLocation.Variable == name }) {
		for _, candidate := range candidates {
			if !slices.Contains(location.Candidates, quoteArg(candidate)) {
				location.Candidates = append(location.Candidates, quoteArg(candidate))
			}
		}
		location.Variable = name
		l.bundle.Locations = append(l.bundle.Locations, location)
	}
	return formatVariable(name)
}

// replaceROCmRoot replaces the ROCm installation's directory in text with a variable.
func (l *locator) replaceROCmRoot(text string) string {
	t := l.toolchain
	if l.bundle == nil || t.Family != toolchain.ROCm || t.Root == "/usr" || !strings.Contains(text, t.Root) {
		return text
	}
	location := Location{Description: "the directory of " + t.Name, IsDirectory: true}
	root := l.declareLocation(t.Name, location, t.Root, "/opt/rocm-"+t.Version)
	return strings.ReplaceAll(text, t.Root, root)
}

// formatProgram returns the path or variable by which the script runs the toolchain's program.
func (l *locator) formatProgram(program string) string {
	if l.bundle == nil || program == "" {
		return program
	}
	t, name := l.toolchain, path.Base(program)
	if tool := family.IdentifyTool(name); tool.Version != "" {
		name = strings.TrimSuffix(name, "-"+tool.Version)
	}
	candidates := []string{l.replaceROCmRoot(program)}
	if t.Built != "" { // an installed release cannot replace a compiler that was built from source
		location := Location{Description: name + " of " + t.Name + ", built from that commit"}
		return l.declareLocation(t.Name+"_"+name, location, candidates...)
	}
	if majorVersion, _, _ := strings.Cut(t.Version, "."); t.Family == toolchain.ROCm {
		root := "/opt/rocm-" + t.Version
		if t.Root != "/usr" {
			root = l.replaceROCmRoot(t.Root)
		}
		candidates = append(candidates, root+"/bin/"+name, root+"/llvm/bin/"+name)
	} else if majorVersion != "" {
		candidates = append(candidates, name+"-"+majorVersion, "/usr/lib/llvm-"+majorVersion+"/bin/"+name)
	}
	return l.declareLocation(t.Name+"_"+name, Location{Description: name + " of " + t.Name}, candidates...)
}
