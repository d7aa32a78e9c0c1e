package metrics

import "golang.org/x/sys/windows"

func diskSpace(dir string) (sizeBytes, availableBytes float64, ok bool) {
	var available, size uint64
	path, err := windows.UTF16PtrFromString(dir + `\`) // the root of a share needs it
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(path, &available, &size, nil)
	}
	return float64(size), float64(available), err == nil
}
