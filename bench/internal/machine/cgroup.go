package machine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// A Cgroup is the directory of a Linux control group, which limits the heap and the page cache of its processes
// together.
type Cgroup string

// OwnCgroup returns the group that limits this process's memory.
func OwnCgroup() (Cgroup, error) {
	const root = "/sys/fs/cgroup"
	text, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return "", err
	}
	var unified Cgroup
	for line := range strings.Lines(string(text)) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		switch controller, path, _ := strings.Cut(rest, ":"); controller {
		case "memory":
			return Cgroup(filepath.Join(root, controller, path)), nil
		case "":
			unified = Cgroup(filepath.Join(root, path))
		}
	}
	if unified == "" {
		return "", errors.New("no control group limits memory")
	}
	return unified, nil
}

// NewChild makes a group inside this one, whose processes may use so many bytes and cannot swap.
func (c Cgroup) NewChild(memoryBytes int64) (Cgroup, error) {
	dir := filepath.Join(string(c), "braid-bench")
	if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) { // An interrupted run leaves it.
		return "", err
	}
	child := Cgroup(dir)
	limit, swap := "memory.max", "memory.swap.max"
	if _, err := os.Stat(filepath.Join(dir, limit)); err != nil { // so it is of version 1
		limit, swap = "memory.limit_in_bytes", "memory.swappiness"
	}
	if err := child.set(limit, memoryBytes); err != nil {
		return "", errors.Join(fmt.Errorf("%s gives its children no memory controller: %w", c, err), child.Remove())
	}
	if err := child.set(swap, 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", errors.Join(err, child.Remove())
	}
	return child, nil
}

// Join moves this process into the group.
func (c Cgroup) Join() error { return c.set("cgroup.procs", int64(os.Getpid())) }

// Remove removes a group that has no process.
func (c Cgroup) Remove() error { return os.Remove(string(c)) }

func (c Cgroup) set(name string, value int64) error {
	file, err := os.OpenFile(filepath.Join(string(c), name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(strconv.FormatInt(value, 10))
	return errors.Join(err, file.Close())
}
