package toolcell

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"syscall"
)

// Folder is a granted folder.
type Folder struct {
	// Path is where package os finds it.
	Path string
	// Writable says whether this call may write there.
	Writable bool
}

// Folders lists the folders that the policy grants, in its order.
func Folders() []Folder {
	return hostFolders()
}

// CheckPath refuses a path that package os would look for in the wrong folder. Call it on a path from the caller.
//
// Go picks a path's folder by the longest prefix of its text, with no regard for where a name ends. With /data granted,
// it opens /database/x as /data/base/x. For such a path the error is an fs.ErrPermission; for any other it is nil.
func CheckPath(path string) error {
	if isMisplaced(path, Folders()) {
		return &fs.PathError{Op: "open", Path: path, Err: syscall.EACCES}
	}
	return nil
}

func isMisplaced(path string, folders []Folder) bool {
	path, err := filepath.Abs(path)
	if err != nil {
		return false
	}
	picked := "/"
	for _, folder := range folders {
		if len(folder.Path) > len(picked) && strings.HasPrefix(path, folder.Path) {
			picked = folder.Path
		}
	}
	return picked != "/" && !strings.HasPrefix(path+"/", picked+"/")
}

// isAboutMisplacedPath keeps a path that [CheckPath] would refuse from looking missing to the caller.
func isAboutMisplacedPath(err error) bool {
	var file *fs.PathError
	return errors.As(err, &file) && CheckPath(file.Path) != nil
}
