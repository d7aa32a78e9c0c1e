package metrics

import "golang.org/x/sys/windows"

func diskSpace(dir string) (sizeBytes, availableBytes float64, ok bool) {
	var available, size uint64
	path, err := windows.UTF16PtrFromString(dir + `\`) // the root of a share needs it
	if err != nil {
		return 0, 0, false
	}
	if err := windows.GetDiskFreeSpaceEx(path, &available, &size, nil); err != nil {
		return 0, 0, false
	}
	return float64(size), float64(available), true
}
