import java.io.BufferedReader;
import java.io.FileReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import weka.classifiers.meta.Decorate;
import weka.classifiers.trees.J48;
import weka.core.Instances;

/**
 * Takes a seed and ARFF paths as arguments, and prints one line for each command on stdin: "fit"
 * fits DECORATE on every dataset, and "score" prints the mean training accuracy of those models.
 */
public class TimeDecorate {
    public static void main(String[] arguments) throws Exception {
        List<Instances> datasets = new ArrayList<>();
        for (int i = 1; i < arguments.length; i++) {
            Instances dataset = new Instances(new BufferedReader(new FileReader(arguments[i])));
            dataset.setClassIndex(dataset.numAttributes() - 1);
            datasets.add(dataset);
        }
        Decorate[] models = new Decorate[datasets.size()];
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String command; (command = input.readLine()) != null; ) {
            double accuracy = 0;
            for (int i = 0; i < models.length; i++) {
                if (command.equals("fit")) {
                    models[i] = fitModel(datasets.get(i), Integer.parseInt(arguments[0]));
                } else {
                    accuracy += computeAccuracy(models[i], datasets.get(i)) / models.length;
                }
            }
            System.out.println(accuracy);
        }
    }

    static Decorate fitModel(Instances dataset, int seed) throws Exception {
        Decorate model = new Decorate();
        model.setClassifier(new J48());
        model.setDesiredSize(15);
        model.setNumIterations(50);
        model.setArtificialSize(1.0);
        model.setSeed(seed);
        model.buildClassifier(dataset);
        return model;
    }

    static double computeAccuracy(Decorate model, Instances dataset) throws Exception {
        double correctCount = 0;
        for (int i = 0; i < dataset.numInstances(); i++) {
            if (model.classifyInstance(dataset.instance(i)) == dataset.instance(i).classValue()) {
                correctCount++;
            }
        }
        return correctCount / dataset.numInstances();
    }
}
