//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"io/fs"
	"reflect"
)

// Substitute is for tests. Until restore is called, the provider finds the devices of class in
// place of /sys/class/infiniband, and calls functions, which have their C names, in place of the
// libraries. The file that it takes libibverbs to be is library. Nothing may be open at either time.
func Substitute(class fs.FS, library string, functions map[string]any) (restore func(), err error) {
	if libc.free == nil {
		if _, err := load("libc.so.6", "libc6", libcFunctions); err != nil {
			return nil, err
		}
	}
	realClass, realVerbs, realCM, realLoadVerbs, realLoadCM := deviceClass, verbs, rdmacm, loadVerbs, loadCM
	realAdapters := adapters.byName
	for _, variables := range []map[string]any{verbsFunctions, optionalVerbsFunctions, cmFunctions} {
		for name, variable := range variables {
			reflect.ValueOf(variable).Elem().Set(reflect.ValueOf(functions[name]))
		}
	}
	loaded := func() error { return nil }
	deviceClass, verbs.release, loadVerbs, loadCM, adapters.byName = class, releaseIn(library), loaded, loaded, nil
	return func() {
		deviceClass, verbs, rdmacm, loadVerbs, loadCM = realClass, realVerbs, realCM, realLoadVerbs, realLoadCM
		adapters.byName = realAdapters
	}, nil
}
