package cmake

import (
	"path"
	"slices"
)

// FindCorrespondingObjects returns the objects in current that may compile the same code as requestedObjects, a subset
// of baseline. It returns none for an object whose source is no longer compiled.
//
// A missing object was moved if a new object has its file name. Otherwise any object with a new file name may be the
// renamed one. Moved objects are not candidates for a rename, since a change to the project layout moves all objects.
func FindCorrespondingObjects(requestedObjects, baseline, current []string) []string {
	inBaseline, baselineNames := map[string]bool{}, map[string]bool{}
	for _, object := range baseline {
		inBaseline[object], baselineNames[path.Base(object)] = true, true
	}
	var found []string
	for _, object := range requestedObjects {
		if slices.Contains(current, object) {
			found = append(found, object)
			continue
		}
		var movedObjects, renamedObjects []string
		for _, other := range current {
			if name := path.Base(other); name == path.Base(object) && !inBaseline[other] {
				movedObjects = append(movedObjects, other)
			} else if !baselineNames[name] {
				renamedObjects = append(renamedObjects, other)
			}
		}
		found = append(found, movedObjects...)
		if len(movedObjects) == 0 {
			found = append(found, renamedObjects...)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(found)))
}
