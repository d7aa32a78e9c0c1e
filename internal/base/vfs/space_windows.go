package vfs

import "golang.org/x/sys/windows"

func spaceOf(dir string) (Space, error) {
	var available, size uint64
	path, err := windows.UTF16PtrFromString(dir + `\`) // The root of a share needs the separator.
	if err != nil {
		return Space{}, err
	}
	if err := windows.GetDiskFreeSpaceEx(path, &available, &size, nil); err != nil {
		return Space{}, err
	}
	return Space{Bytes: saturated(float64(size)), FreeBytes: saturated(float64(available))}, nil
}
