package crashtest

import (
	"os"
	"path/filepath"
	"strings"
)

// leftovers are the traces of cleaning in a commit log.
type leftovers struct {
	packed     bool // a segment that is the output of cleaning
	unfinished bool // one that is still being written
	replaced   bool // a segment beside the packed one that replaces it
}

// surveyLog goes by the names of the segments. That of a plain one is its first position, and that of
// a packed one is that, its end and more, all of one width and joined by dashes.
func surveyLog(storeDir string) (l leftovers) {
	entries, _ := os.ReadDir(filepath.Join(storeDir, "commitlog")) // the audit reports a missing log
	var lastBase, covered string
	for _, entry := range entries {
		name, temporary := strings.CutSuffix(entry.Name(), ".tmp")
		parts := strings.Split(name, "-")
		switch base := parts[0]; {
		case strings.Trim(base, "0123456789") != "":
		case temporary:
			l.unfinished = true
		default:
			l.replaced = l.replaced || base == lastBase || base < covered
			lastBase = base
			if len(parts) > 1 {
				l.packed = true
				covered = max(covered, parts[1])
			}
		}
	}
	return l
}

// coverage counts the rounds in which cleaning was put to the test.
type coverage struct {
	Packed, Unfinished, Replaced int // the crash left such leftovers

	Erasures int // the files were searched after an Erase
	Watched  int // another process read the store as it was written
}

func (c *coverage) add(l leftovers) {
	for count, found := range map[*int]bool{&c.Packed: l.packed, &c.Unfinished: l.unfinished, &c.Replaced: l.replaced} {
		if found {
			*count++
		}
	}
}
