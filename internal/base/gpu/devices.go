package gpu

import (
	"slices"
	"strings"
)

// SPIRV is the target whose code the HIP runtime compiles for the installed AMD GPU.
const SPIRV = "amdgcnspirv"

// WSL is the device name for GPUs under the Windows Subsystem for Linux, whose kernel does not report their targets.
const WSL = "wsl"

// genericTargets maps each generic target to the GPUs that it supports, as listed in LLVM's AMDGPUUsage.
var genericTargets = map[string]string{
	"gfx9-generic":    "gfx900 gfx902 gfx904 gfx906 gfx909 gfx90c",
	"gfx9-4-generic":  "gfx942 gfx950",
	"gfx10-1-generic": "gfx1010 gfx1011 gfx1012 gfx1013",
	"gfx10-3-generic": "gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036",
	"gfx11-generic":   "gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153 gfx1154",
	"gfx12-generic":   "gfx1200 gfx1201",
	"gfx12-5-generic": "gfx1250 gfx1251",
}

// FindCompatibleDevices returns the devices that may run the code for one of targets. Exact matches come first. Whether
// the code runs on the other devices depends on the release of the HIP runtime.
func FindCompatibleDevices(devices, targets []string) []string {
	var exactMatches, possibleMatches []string
	for _, device := range devices {
		if slices.ContainsFunc(targets, func(target string) bool { return StripFeatures(target) == device }) {
			exactMatches = append(exactMatches, device)
		} else if slices.ContainsFunc(targets, func(target string) bool {
			return supportsDevice(StripFeatures(target), device)
		}) {
			possibleMatches = append(possibleMatches, device)
		}
	}
	return append(exactMatches, possibleMatches...)
}

func supportsDevice(processor, device string) bool {
	if supportedDevices, isGeneric := genericTargets[processor]; isGeneric && device != WSL {
		return slices.Contains(strings.Fields(supportedDevices), device)
	}
	// A generic target that is missing from genericTargets may support any GPU.
	supportsAny := processor == SPIRV || strings.HasSuffix(processor, "-generic")
	return supportsAny || device == WSL && strings.HasPrefix(processor, "gfx")
}
